# The published protocol. --fold_padding true runs it on the folded path.
parent: tiny.yaml
output_folder: results/CORAAL/whisper/reference

fold_padding: false
train_decoder: true

lr: 1.0e-5
batch_size: 16
max_steps: 500
warmup_steps: 50
valid_every: 25
patience: 4
later_wins_within: 0
keep_english: 0
keep_style: false
label_smoothing: 0
join_share: 0
augment: false
time_masking: 0.05
length_pool: 1
targets: !name:speechbrain_ext.text.targets.as_published

beam_size: 1
test_in_int8: false
loop_guard: false
skip_silence: false
max_new_tokens: 128
normalizers: [coraal_strict, coraal_lenient]
interval: percentile

precision: fp16  # on a GPU; fp32 on a CPU
eval_precision: fp16
gradient_checkpointing: true
