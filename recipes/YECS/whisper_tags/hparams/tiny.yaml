# whisper-tiny with language tags, for a CPU. Any key can be overridden: --key value.
extends: ../../../CORAAL/whisper/hparams/tiny.yaml
output_folder: results/YECS/whisper_tags/tiny

corpus: ./YECS                  # the folder that you downloaded, or any corpus with language tags
systems: plain,tagged           # either can be run alone
seeds: 1                        # more repeats both, with the next seeds
normalizers: [tone_aware, tone_insensitive]
features: null
patience: 1000                  # so that both train for the same steps
language: auto                  # the most frequent of the corpus's languages that Whisper has a token for
regression_corpus: null

train_decoder: true
keep_english: 0
keep_style: false
label_smoothing: 0
augment: false
batch_size: 16
beam_size: 4
warmup_steps: 25
later_wins_within: 0
epochs: 4
max_steps: null
valid_every: null

languages: !PLACEHOLDER         # those that it tags, from the training clips
whisper:
  languages: !ref <languages>
