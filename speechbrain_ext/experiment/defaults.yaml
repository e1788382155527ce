# The settings that every recipe has. A recipe's own file extends this one.
output_folder: null
base_model: null
corpus: null                    # a name, or anything that `manyvoices prepare` reads
train_csv: null                 # your own manifests, in place of a corpus
valid_csv: null
test_csv: null
data_folder: null               # what $data_root in them stands for
test_corpora: []                # further corpora, each scored by the saved model
regression_corpus: null         # standard English; null skips the check
regression_clips: 100           # spread over its speakers
other_models: []                # further models to compare, such as openai/whisper-small
evaluate: []                    # finished model/ folders to score on the corpus, with no training
language: en
seed: 11

# Reading and splitting the corpus, as in `manyvoices prepare`
audio_column: null
text_column: null
speaker_column: null
id_column: null
tags_column: null
subset: null
tiers: null
skip_problems: false
folds: auto                     # the corpus's own split, or else 5; 1 is a single split
split_by: auto
stratify_by: auto
max_valid_clips: 0              # of each fold, spread over its speakers; 0 is all
max_test_clips: 0
match_speaker_names: true       # false if speakers here share only their names with those of a model to start from

# How the transcripts are written
letters: null                   # marks that are letters, or words that show them: "' ma:ta !gam"; null finds them
spoken_brackets: null           # kinds that hold spoken words, not remarks: square, round, angle, curly, slash

# Training ends at the first of these that is set
max_steps: null
epochs: null
max_minutes: 0.0                # of each training with its checks, whose schedule shrinks to fit; 0 is no limit
patience: 3                     # checks without a gain
epoch_counter: null             # one of SpeechBrain's, in place of epochs

# Training
batch_size: 8
grad_accumulation_factor: 1     # batches in one step
later_wins_within: 0.0          # of the best validation WER, so that a few clips cannot pick an early checkpoint
join_share: 0.0                 # of the clips, joined to the one before so that the model learns long recordings
join_seconds: 12.0              # the longest that joined clips may be
valid_every: null               # steps between checks; null is once an epoch
max_grad_norm: 1.0              # 0 is no clipping
length_pool: 20                 # batches whose clips are sorted by length together; 1 is no sorting

# Scoring
normalizers: auto               # [strict, lenient] for English, or else [basic]; the first picks the checkpoint
equivalents: null               # a file of spellings that count as the same
features: auto                  # a file of dialect features; auto is African American English, for English
bootstrap_draws: 10000
interval: widened               # or percentile, which is too narrow for few speakers
joined_minutes: 20.0            # of test clips, tested again as long recordings; 0 skips that
embed_audio: false              # true puts the report's clips inside it

# Resuming and tracking
checkpoint_minutes: 10.0        # between checkpoints; 0 saves after every step
tensorboard: false              # true writes tensorboard/ in the output folder
wandb: null                     # a Weights & Biases project to send settings and figures to

# Hardware
device: auto
precision: auto                 # of training and validation: fp32, bf16 or fp16
test_in_int8: true              # as `manyvoices transcribe` does for a Whisper where the CPU has it, in place of fp32
eval_precision: fp32            # half precision lets rounding, and so the batch, change a transcript
gradient_checkpointing: false
seconds_per_pass: auto          # audio in one forward pass; less saves memory and gives the same gradient
eval_batch_size: 32

# Parts
modules: null
opt_class: null
lr_annealing: null
wav_augment: null

save_folder: !ref <output_folder>/save
checkpointer: !new:speechbrain.utils.checkpoints.Checkpointer
  checkpoints_dir: !ref <save_folder>  # each training gets a folder of its own in there

train_logger: !new:speechbrain.utils.train_logger.FileTrainLogger
  save_file: !ref <output_folder>/train_log.txt
