# For onmt_train, in narrow.yaml's folder: multi30k-en-cs.yaml on its sentences and subwords.
data:
  train: {path_src: data/train.src, path_tgt: data/train.tgt}
src_vocab: subwords/vocab-4000-4000.src
tgt_vocab: subwords/vocab-4000-4000.tgt
transforms: [onmt_tokenize]
src_subword_type: bpe
tgt_subword_type: bpe
src_subword_model: subwords/bpe-4000.src
tgt_subword_model: subwords/bpe-4000.tgt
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
learning_rate: 0.002
seed: 1
save_model: stock
