# An ordinary OpenNMT-py config: a BPE GRU for Multi30k, English to Czech.
# README.md in this folder has the commands.
save_data: run/data
src_vocab: run/vocab.en
tgt_vocab: run/vocab.cs
overwrite: true
data:
  corpus_1: {path_src: multi30k/train.en, path_tgt: multi30k/train.cs}
  valid: {path_src: multi30k/dev.en, path_tgt: multi30k/dev.cs}

transforms: [onmt_tokenize]
src_subword_type: bpe
tgt_subword_type: bpe
src_subword_model: multi30k/bpe.en
tgt_subword_model: multi30k/bpe.cs
src_onmttok_kwargs: "{'mode': 'aggressive', 'joiner_annotate': True}"
tgt_onmttok_kwargs: "{'mode': 'aggressive', 'joiner_annotate': True}"

encoder_type: brnn
rnn_type: GRU
layers: 1
hidden_size: 256
word_vec_size: 256
dropout: [0.2]

batch_size: 64
bucket_size: 6400
num_workers: 0
optim: adam
learning_rate: 0.001
train_steps: 5400
seed: 1

save_model: run/model
valid_steps: 600
save_checkpoint_steps: 600
report_every: 100
