# The published protocol, with SpeechBrain's usual values where it gives none.
parent: swahili.yaml
output_folder: results/FLEURS/hubert_ctc/reference

freeze: nothing
epochs: 10
patience: 10
batch_size: 2
lr: 0.1
lr_encoder: 5.0e-6
max_grad_norm: 5.0
newbob: true
head_steps: 0
join_share: 0
time_masking: 0.0
precision: fp32

min_logp: -1.2
searcher: speechbrain
language_model: null

opt_class: !name:torch.optim.Adadelta
  lr: !ref <lr>
  rho: 0.95
  eps: 1.0e-8
