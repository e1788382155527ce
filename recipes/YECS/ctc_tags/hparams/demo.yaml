# A short run on the synthetic English-Spanish corpus that comes with the project.
parent: whisper_encoder.yaml
output_folder: results/YECS/ctc_tags/demo

corpus: synthetic_switching
epochs: 8
batch_size: 2
warmup_steps: 20
valid_every: 144
