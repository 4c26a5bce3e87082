# The poster's nine rows: German to English, TED talks.
data: data/de-en
src_lang: de
tgt_lang: en
out: runs/de-en
systems: [bpe]
sources: [char, trigram, lmvr, trigram-bpe, trigram-lmvr, trigram-word, bpe-word, lmvr-word]

# The poster's settings.
width: 512
merges: 30000
learning_rate: 0.01
train_options: {optim: adagrad, src_vocab_size: 30000}

# The poster leaves these open.
lmm_preset: paper
schedule: plateau
batch_size: 50
dropout: 0.2
epochs: 15
best_checkpoint: ppl
dev_size: 10000  # all of dev
