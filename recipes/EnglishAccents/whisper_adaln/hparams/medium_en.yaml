# The published settings, for a GPU.
parent: small_en.yaml
output_folder: results/EnglishAccents/whisper_adaln/medium_en

base_model: openai/whisper-medium.en
