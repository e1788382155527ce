# whisper-tiny with our best defaults. Any key can be overridden: --key value.
extends: defaults.yaml

corpus: coraal                  # or anything that `manyvoices prepare` reads
regression_corpus: librispeech  # standard English, in the same forms; null skips the check
output_folder: results/CORAAL/whisper/tiny

# Model
base_model: openai/whisper-tiny
fold_padding: true              # false computes all 30 s, exactly as transformers does
train_decoder: auto             # true, false, or auto: only for a language that the base model does not know
lora_rank: 0                    # above 0, only low-rank adapters learn

# Training
lr: 1.0e-4
batch_size: 8
max_steps: auto                 # 12 times the root of the number of clips, unless epochs is set
warmup_steps: 15
valid_every: 120
later_wins_within: 0.1          # of the best validation WER, so that a few clips cannot pick an early checkpoint
keep_english: 15.0              # how firmly standard English is held in place; 0 lets it go
keep_style: true                # keep the model's case and punctuation where the corpus has none
label_smoothing: 0.1
join_share: 0.5                 # of the clips, joined to the one before so that the model learns long recordings
augment: true                   # vary the speed, the formants and the noise
time_masking: 0.05              # SpecAugment: the share of the speech to hide
targets: !name:speechbrain_ext.text.targets.as_whisper_writes
  language: !ref <language>
  letters: !ref <letters>

# Decoding
beam_size: 5                    # the saved model keeps it
loop_guard: true
skip_silence: true              # a clip with no speech gets no text
max_new_tokens: null            # null cuts no transcript short

# Parts
whisper: !apply:speechbrain_ext.models.whisper.loading.load_whisper
  source: !ref <base_model>
  fold_padding: !ref <fold_padding>
  lora_rank: !ref <lora_rank>
  fea_augment: !ref <fea_augment>
  gradient_checkpointing: !ref <gradient_checkpointing>

modules:
  whisper: !ref <whisper>

wav_augment: !new:speechbrain.augment.augmenter.Augmenter
  augment_prob: !ref <augment>
  min_augmentations: 2
  augmentations:
    - !new:speechbrain_ext.training.augmentation.SpeedChange {percent: 15}
    - !new:speechbrain_ext.training.augmentation.ColouredNoise {probability: 0.4, snr_low: 12, snr_high: 40}

fea_augment: !new:speechbrain.augment.augmenter.Augmenter
  enable_augmentations: [!ref <augment>, true]
  min_augmentations: 2
  augmentations:
    - !new:speechbrain_ext.training.augmentation.VocalTractChange
    - !new:speechbrain_ext.training.augmentation.TimeMask {share: !ref <time_masking>}

lr_annealing: !new:speechbrain_ext.training.schedulers.LinearDecay
  warmup_steps: !ref <warmup_steps>

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  weight_decay: 0.0
  fused: true

transcriber: !new:speechbrain_ext.decoding.transcriber.Transcriber
  beam_size: !ref <beam_size>
  loop_guard: !ref <loop_guard>
  skip_silence: !ref <skip_silence>
  max_new_tokens: !ref <max_new_tokens>
  batch_size: !ref <eval_batch_size>
