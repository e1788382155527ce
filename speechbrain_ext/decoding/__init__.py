"""From a network and audio to text."""
