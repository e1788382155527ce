# A short run on the synthetic English-Spanish corpus that comes with the project. Its test voices are new, but its
# few phrases are not, which flatters the language model.
parent: whisper_encoder.yaml
output_folder: results/FLEURS/hubert_ctc/demo

corpus: synthetic_switching
language: en,es
base_model: openai/whisper-tiny
epochs: 8
valid_every: 144
warmup_steps: 20
