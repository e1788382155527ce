# SSA-HuBERT on FLEURS with our best defaults. SSA-HuBERT is under CC BY-NC. Any key can be overridden: --key value.
extends: defaults.yaml

corpus: fleurs                  # or anything that `manyvoices prepare` reads
language: sw_ke                 # any FLEURS code; sw_ke,yo_ng trains one model on both
output_folder: results/FLEURS/hubert_ctc/swahili
seed: 1986

# Model
base_model: Orange/SSA-HuBERT-base-60k  # any HuBERT, wav2vec2, WavLM, MMS or Whisper checkpoint
freeze: feature_extractor       # nothing, feature_extractor or encoder
cache_gb: 20.0                  # disk for the frozen part's output; past it, that is computed again
dnn_neurons: 1024
downsampling: 1                 # 2 halves the audio's samples and the work, at a cost in accuracy

# Training
epochs: 10
batch_size: 2
lr: 1.0e-3                      # the head's
lr_encoder: 1.0e-4
warmup_steps: 50
head_steps: 200                 # the head learns alone for these steps, or half of all
newbob: false                   # in place of warm-up and linear decay, lower both rates when validation stalls
speeds: [95, 100, 105]          # percent; a frozen encoder gets 100 alone
join_share: 0.5                 # of the clips, joined to the one before so that the model learns long recordings
time_masking: 0.05              # SpecAugment: the share of the speech to hide

# Decoding
beam_size: 143
min_logp: -5.0                  # less likely labels are not tried
searcher: ours                  # or speechbrain
language_model: auto            # auto builds one from the training text; an ARPA or KenLM file; or null
lm_text: []                     # further text files for it, one sentence to a line
rescorer: null                  # a causal language model that ranks the n-best list again
eval_batch_size: 8

# From the training clips and the base model
labels: !PLACEHOLDER
output_neurons: !PLACEHOLDER
encoder_dim: !PLACEHOLDER

# Parts
encoder: !apply:speechbrain_ext.models.encoders.loading.load_encoder
  source: !ref <base_model>
  freeze: !ref <freeze>
  fea_augment: !ref <fea_augment>
  gradient_checkpointing: !ref <gradient_checkpointing>

# Any layers of torch.nn and speechbrain.nnet
head: !new:torch.nn.Sequential
  - !new:torch.nn.LayerNorm {normalized_shape: !ref <encoder_dim>, elementwise_affine: false}
  - !new:torch.nn.Linear [!ref <encoder_dim>, !ref <dnn_neurons>]
  - !new:torch.nn.LeakyReLU
  - !new:torch.nn.Linear [!ref <dnn_neurons>, !ref <dnn_neurons>]
  - !new:torch.nn.LeakyReLU
  - !new:torch.nn.Linear [!ref <dnn_neurons>, !ref <output_neurons>]

model: !new:speechbrain_ext.models.ctc.CTCModel
  encoder: !ref <encoder>
  head: !ref <head>
  labels: !ref <labels>
  downsampling: !ref <downsampling>

modules:
  model: !ref <model>

wav_augment: null               # with one, the frozen part's output is not cached

fea_augment: !new:speechbrain.augment.augmenter.Augmenter
  augmentations:
    - !new:speechbrain_ext.training.augmentation.TimeMask {share: !ref <time_masking>}

lr_annealing: !apply:speechbrain_ext.training.schedulers.newbob_or_linear
  newbob: !ref <newbob>
  lr: !ref <lr>
  annealing_factor: 0.8
  warmup_steps: !ref <warmup_steps>

lr_annealing_encoder: !apply:speechbrain_ext.training.schedulers.newbob_or_linear
  newbob: !ref <newbob>
  lr: !ref <lr_encoder>
  annealing_factor: 0.9
  warmup_steps: !ref <warmup_steps>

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
