# The published settings, for a GPU.
parent: tiny.yaml
output_folder: results/YECS/whisper_tags/small

base_model: openai/whisper-small
language: yo
lr: 1.0e-5
epochs: 5
batch_size: 32
precision: bf16
join_share: 0
beam_size: 1
max_new_tokens: 225
