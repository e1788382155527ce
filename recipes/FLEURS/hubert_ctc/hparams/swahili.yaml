# SSA-HuBERT on FLEURS with our best defaults. Any key can be overridden: --key value.
extends: defaults.yaml

corpus: fleurs                  # or anything that `manyvoices prepare` reads
language: sw_ke                 # any FLEURS code; sw_ke,yo_ng trains one model on both
output_folder: results/FLEURS/hubert_ctc/swahili
seed: 1986

# Model
base_model: Orange/SSA-HuBERT-base-60k  # CC BY-NC; or any HuBERT, wav2vec2, WavLM, MMS or Whisper checkpoint
freeze: feature_extractor       # nothing, feature_extractor or encoder
cache_gb: 20.0                  # disk for the frozen part's output; past it, that is computed again
downsampling: 1                 # 2 halves the audio's samples and the work, at a cost in accuracy

# Training
epochs: 10
batch_size: 2
lr: 1.0e-3                      # the head's
lr_encoder: 1.0e-4
warmup_steps: 50
head_steps: 200                 # the head learns alone for these steps, or half of all
newbob: false                   # in place of warm-up and linear decay, lower both rates when validation stalls
speeds: [95, 100, 105]          # percent; a frozen encoder hears 100 alone
time_masking: 0.05              # SpecAugment: the share of the speech to hide

# Decoding
beam_size: 143
min_logp: -5.0                  # less likely labels are not tried
searcher: ours                  # or speechbrain
language_model: auto            # auto builds one from the training text; an ARPA or KenLM file; or null
lm_text: []                     # further text files for it, one sentence to a line
rescorer: null                  # a causal language model that ranks the n-best list again
eval_batch_size: 8

encoder: !name:speechbrain_ext.models.speech.loading.load_encoder
  source: !ref <base_model>
  freeze: !ref <freeze>
  time_masking: !ref <time_masking>
  gradient_checkpointing: !ref <gradient_checkpointing>

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  weight_decay: 0.0
  fused: true

encoder_opt_class: !name:torch.optim.AdamW
  lr: !ref <lr_encoder>
  weight_decay: 0.0
  fused: true

search: !new:speechbrain_ext.decoding.ctc.SearchOptions
  beam_size: !ref <beam_size>
  token_prune_min_logp: !ref <min_logp>
  searcher: !ref <searcher>
  language_model: !ref <language_model>
  rescorer: !ref <rescorer>
