"""Collapsed Gibbs sampling, with the documents in place and the model on the move.

The word-topic counts are cut into two slices for each worker, balanced by word frequency. A
worker's threads take blocks of tokens that share no document and no word. A small corpus is cut for
fewer threads, so that a block is worth handing out.

Both samplers remove a token from its document's, its word's and its topic's count before they draw
its new topic. With one worker, one thread and batches of one token, they are exact. For speed, they
depart from that in three ways:

- The dense sampler removes up to 32 tokens at once, and at most 1/256 of a block, so a draw ignores
  the others of its batch. F+LDA samples one token at a time.
- Changes by other workers reach the topic totals one step of the rotation late, and those by other
  threads at the end of a block. The totals are made exact after each sweep.
- A word so common that it would hold up the other threads has a copy of its counts in each of their
  blocks. The copies' changes are added up before the slice moves on.

Under F+Nomad, words are batched by which workers' documents hold them. The totals travel in a
message of their own, and are made exact when the workers meet to learn the priors, report and save.
"""
