# whisper-tiny.en conditioned on the accent, for a CPU. Any key can be overridden: --key value.
extends: defaults.yaml

corpus: english_accents         # or anything that `manyvoices prepare` reads
accent_column: accent           # any label; age,gender crosses two
accent_bands: null              # cuts the first column's numbers: 18 gives children and adults
leave_out: null                 # an accent that is tested, but not trained on
output_folder: results/EnglishAccents/whisper_adaln/tiny_en

# Model
base_model: openai/whisper-tiny.en
start_from: null                # an earlier run's model/, for the stage that is not run now
classifier_stride: 5            # encoder frames averaged into one of the classifier's
accent_choice: mixed            # mixed by the classifier's probabilities, neutral when it is unsure, or hard
cache_gb: 20.0                  # disk for the encoder's output; past it, that is computed again

# Training
stages: classifier,adaln
control: true                   # also train one embedding for all
batch_size: 16
warmup_share: 0.05
lr_classifier: 1.0e-3
classifier_epochs: 2
classifier_steps: 300           # a small corpus gets more epochs, to reach this many steps
epochs: 2
lr: 1.0e-3
lr_embeddings: 1.0e-2
neutral_share: 0.2              # of the clips, trained with the neutral embedding in place of their accent's
targets: !name:speechbrain_ext.text.targets.as_whisper_writes
  language: !ref <language>
  letters: !ref <letters>

# Decoding
beam_size: 1
max_new_tokens: null            # null cuts no transcript short

# From the training clips, or from the model to start from
accents: !PLACEHOLDER
revision: !PLACEHOLDER          # of the base model

# Parts
whisper: !apply:speechbrain_ext.models.whisper.loading.load_whisper
  source: !ref <base_model>
  revision: !ref <revision>
  gradient_checkpointing: !ref <gradient_checkpointing>

model: !new:speechbrain_ext.models.accent.model.AccentWhisper
  whisper: !ref <whisper>
  accents: !ref <accents>
  stride: !ref <classifier_stride>
  choice: !ref <accent_choice>

modules:                        # one for each stage
  classifier: !ref <model.classifier>
  adaln: !ref <model.modulator>

lr_annealing: !new:speechbrain_ext.training.schedulers.LinearDecay
  warmup_share: !ref <warmup_share>

lr_annealing_embeddings: !copy <lr_annealing>
lr_annealing_classifier: !copy <lr_annealing>

opt_class: !name:torch.optim.AdamW
  lr: !ref <lr>
  weight_decay: 0.0
  fused: true

transcriber: !new:speechbrain_ext.decoding.transcriber.Transcriber
  beam_size: !ref <beam_size>
  max_new_tokens: !ref <max_new_tokens>
  batch_size: !ref <eval_batch_size>
