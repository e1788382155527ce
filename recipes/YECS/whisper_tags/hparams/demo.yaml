# A short run on the synthetic English-Spanish corpus that comes with the project.
parent: tiny.yaml
output_folder: results/YECS/whisper_tags/demo

corpus: synthetic_switching
epochs: 4
batch_size: 8
warmup_steps: 10
valid_every: 36
