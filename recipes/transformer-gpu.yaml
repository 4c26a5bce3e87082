# An ordinary OpenNMT-py config for one GPU: the base Transformer, for a few million pairs.
# With -decoder_type lmm it trains the LMM. recipes/README.md has the commands.
save_data: run/data
src_vocab: run/vocab.src
tgt_vocab: run/vocab.tgt
overwrite: true
data:
  corpus_1: {path_src: data/train.src, path_tgt: data/train.tgt}
  valid: {path_src: data/dev.src, path_tgt: data/dev.tgt}

transforms: [onmt_tokenize, filtertoolong]
src_seq_length: 200
tgt_seq_length: 200
src_subword_type: bpe
tgt_subword_type: bpe
src_subword_model: data/bpe.src
tgt_subword_model: data/bpe.tgt
src_onmttok_kwargs: "{'mode': 'aggressive', 'joiner_annotate': True}"
tgt_onmttok_kwargs: "{'mode': 'aggressive', 'joiner_annotate': True}"

encoder_type: transformer
decoder_type: transformer
layers: 6
heads: 8
hidden_size: 512
word_vec_size: 512
transformer_ff: 2048
position_encoding: true
self_attn_type: scaled-dot
param_init: 0
param_init_glorot: true
dropout: [0.1]  # 0.3 for under half a million pairs
attention_dropout: [0.1]
label_smoothing: 0.1

gpu_ranks: [0]
model_dtype: fp16
num_workers: 4
batch_type: tokens
normalization: tokens
batch_size: 4096
accum_count: [4]
bucket_size: 65536

optim: muon  # or adam, at the same rate
adam_beta2: 0.998
decay_method: noam
learning_rate: 1.4  # which peaks at 0.001
warmup_steps: 4000
linear_decay: 0.3
max_grad_norm: 0
average_decay: 0.0001
train_steps: 50000
seed: 1

save_model: run/model
valid_steps: 2500
save_checkpoint_steps: 2500
keep_checkpoint: 2
best_checkpoint: ppl
