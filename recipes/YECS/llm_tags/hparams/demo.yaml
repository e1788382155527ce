# A short run on the synthetic English-Spanish corpus that comes with the project.
parent: smollm.yaml
output_folder: results/YECS/llm_tags/demo

corpus: synthetic_switching
base_model: openai/whisper-tiny
epochs: 12
batch_size: 4
warmup_steps: 10
valid_every: 216
