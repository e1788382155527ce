# The published settings, for a GPU.
parent: tiny_en.yaml
output_folder: results/EnglishAccents/whisper_adaln/small_en

base_model: openai/whisper-small.en
classifier_stride: 1
accent_choice: hard
batch_size: 32
classifier_steps: 0
epochs: 2
lr: 5.0e-5
lr_embeddings: 5.0e-4
neutral_share: 0.0
