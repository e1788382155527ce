# A short run on the synthetic English corpus that comes with the project.
parent: whisper_encoder.yaml
output_folder: results/FLEURS/hubert_ctc/demo

corpus: synthetic_demo
language: en
base_model: openai/whisper-tiny
epochs: 6
valid_every: 144
warmup_steps: 20
