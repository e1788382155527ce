# A short run on the synthetic corpus that comes with the project.
parent: tiny_en.yaml
output_folder: results/EnglishAccents/whisper_adaln/demo

corpus: synthetic_demo
epochs: 5
valid_every: 30
