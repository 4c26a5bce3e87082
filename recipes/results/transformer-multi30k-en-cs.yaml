# English to Czech at two passes, in docs/backbones.md and docs/results.md.
# Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: cs
systems: [transformer, lmm-transformer, lmm]
variants:
  # The training options of OpenNMT-py's base Transformer config, with a shorter warm-up.
  stock-recipe: {system: transformer, decay_method: noam, learning_rate: 2, warmup_steps: 600,
                 linear_decay: 0, adam_beta2: 0.998, max_grad_norm: 0, normalization: tokens,
                 transformer_init: host}
width: 128
batch_size: 32
epochs: 2
dropout: 0.1
train_options: {label_smoothing: 0.1}
best_checkpoint: ppl
length_penalties: [none, avg]
dev_size: 300
