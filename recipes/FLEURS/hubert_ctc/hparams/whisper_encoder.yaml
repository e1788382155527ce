# Whisper's multilingual encoder, folded: the choice for a CPU.
parent: swahili.yaml
output_folder: results/FLEURS/hubert_ctc/whisper_encoder

base_model: openai/whisper-base
lr_encoder: 5.0e-5
