# Whisper's encoder, a projector and SmolLM2 with LoRA. Any key can be overridden: --key value.
extends: defaults.yaml
output_folder: results/YECS/llm_tags/smollm

corpus: ./YECS                  # the folder that you downloaded, or any corpus with language tags
systems: plain,tagged           # either can be run alone
seeds: 1                        # more repeats both, with the next seeds
normalizers: [tone_aware, tone_insensitive]
features: null
patience: 1000                  # so that both train for the same steps
language: auto

# Model
base_model: openai/whisper-base # the encoder: any HuBERT, wav2vec2, WavLM, MMS or Whisper checkpoint
llm: HuggingFaceTB/SmolLM2-135M-Instruct  # any causal language model
lora_rank: 16
stack: 4                        # encoder frames in one of the projector's
freeze: encoder                 # nothing, feature_extractor or encoder
cache_gb: 20.0                  # disk for the frozen part's output; past it, that is computed again

# Training
epochs: 8
batch_size: 8
lr: 1.0e-3                      # of the projector and the adapters
lr_encoder: 1.0e-4
warmup_steps: 30
head_steps: 3000                # the projector learns alone for these steps, or three quarters of all
speeds: [100]
join_share: 0.5                 # of the clips, joined to the one before so that the model learns long recordings
targets: !name:speechbrain_ext.text.targets.as_whisper_writes
  language: !ref <language>
  letters: !ref <letters>

# Decoding
beam_size: 1
max_new_tokens: null            # null cuts no transcript short

# From the training clips
languages: !PLACEHOLDER         # those that it tags
tokens: !PLACEHOLDER            # those that the projector spots

# Parts
encoder: !apply:speechbrain_ext.models.encoders.loading.load_encoder
  source: !ref <base_model>
  freeze: !ref <freeze>
  gradient_checkpointing: !ref <gradient_checkpointing>

text_model: !apply:speechbrain_ext.models.speech_llm.load_llm
  source: !ref <llm>
  languages: !ref <languages>
  lora_rank: !ref <lora_rank>
  gradient_checkpointing: !ref <gradient_checkpointing>

model: !new:speechbrain_ext.models.speech_llm.SpeechLLM
  encoder: !ref <encoder>
  text_model: !ref <text_model>
  stack: !ref <stack>
  tokens: !ref <tokens>

modules:
  model: !ref <model>

lr_annealing: !new:speechbrain_ext.training.schedulers.LinearDecay
  warmup_steps: !ref <warmup_steps>

lr_annealing_encoder: !copy <lr_annealing>

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  fused: true

encoder_opt_class: !name:torch.optim.AdamW
  lr: !ref <lr_encoder>
  fused: true

transcriber: !new:speechbrain_ext.decoding.transcriber.Transcriber
  beam_size: !ref <beam_size>
  max_new_tokens: !ref <max_new_tokens>
  batch_size: !ref <eval_batch_size>
