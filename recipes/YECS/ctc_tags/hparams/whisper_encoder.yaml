# Whisper's multilingual encoder, folded: the choice for a CPU.
parent: hubert.yaml
output_folder: results/YECS/ctc_tags/whisper_encoder

base_model: openai/whisper-tiny
lr_encoder: 5.0e-5
epochs: 4
