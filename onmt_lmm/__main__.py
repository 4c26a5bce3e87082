from onmt_lmm.cli import main

main()
