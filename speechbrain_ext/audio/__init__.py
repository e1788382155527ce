"""Sound before any model: levelling, pauses, voice activity, and the windows that models take."""
