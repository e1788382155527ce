# whisper-tiny with our best defaults. Any key can be overridden: --key value.

# Data
corpus: coraal                  # or anything that `manyvoices prepare` reads
regression_corpus: librispeech  # standard English, in the same forms; null skips the check
regression_clips: 100           # spread over its speakers
language: en
output_folder: results/CORAAL/whisper/tiny
seed: 11

# Reading and splitting the corpus, as in `manyvoices prepare`
audio_column: null
text_column: null
speaker_column: null
id_column: null
subset: null
tiers: null
skip_problems: false
folds: auto                     # the corpus's own split, or else 5; 1 is a single split
split_by: auto
stratify_by: auto

# Model
base_model: openai/whisper-tiny
fold_padding: true              # false computes all 30 s, exactly as transformers does
train_decoder: true             # false trains the encoder alone
lora_rank: 0                    # above 0, only low-rank adapters learn

# Training
lr: 2.0e-5
batch_size: 16
max_steps: 300
warmup_steps: 25
valid_every: 50
patience: 3                     # checks without a gain before stopping
max_grad_norm: 1.0              # 0 is no clipping
time_masking: 0.05              # SpecAugment: the share of the speech to hide
length_pool: 20                 # batches whose clips are sorted by length together; 1 is no sorting
targets: !name:speechbrain_ext.text.targets.as_whisper_writes

# Decoding and scoring
beam_size: 1
loop_guard: true
max_new_tokens: null            # null cuts no transcript short
normalizers: auto               # [strict, lenient] for English, or else [basic]; the first picks the checkpoint
equivalents: null               # a file of spellings that count as the same
features: auto                  # a file of dialect features; auto is African American English, for English
other_models: []                # further untuned models to compare, such as openai/whisper-small
bootstrap_draws: 10000
interval: widened               # or percentile, which is too narrow for few speakers
embed_audio: false              # true puts the report's clips inside it

# Hardware
device: auto
precision: auto                 # of training and validation: fp32, bf16 or fp16
eval_precision: fp32            # half precision lets rounding, and so the batch, change a transcript
gradient_checkpointing: false
seconds_per_pass: auto          # audio in one forward pass; less saves memory and gives the same gradient
eval_batch_size: 32

whisper: !name:speechbrain_ext.models.whisper.loading.load_whisper
  source: !ref <base_model>
  fold_padding: !ref <fold_padding>
  train_decoder: !ref <train_decoder>
  lora_rank: !ref <lora_rank>
  time_masking: !ref <time_masking>
  gradient_checkpointing: !ref <gradient_checkpointing>

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  weight_decay: 0.0
  fused: true

transcriber: !new:speechbrain_ext.decoding.whisper.WhisperTranscriber
  beam_size: !ref <beam_size>
  loop_guard: !ref <loop_guard>
  max_new_tokens: !ref <max_new_tokens>
  batch_size: !ref <eval_batch_size>
