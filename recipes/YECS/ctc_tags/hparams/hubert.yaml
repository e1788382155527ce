# SSA-HuBERT with language tags. Any key can be overridden: --key value.
extends: ../../../FLEURS/hubert_ctc/hparams/swahili.yaml
output_folder: results/YECS/ctc_tags/hubert

corpus: ./YECS                  # the folder that you downloaded, or any corpus with language tags
systems: plain,tagged           # either can be run alone
seeds: 1                        # more repeats both, with the next seeds
normalizers: [tone_aware, tone_insensitive]
features: null
patience: 1000                  # so that both train for the same steps
language: auto

batch_size: 8
eval_batch_size: 32
