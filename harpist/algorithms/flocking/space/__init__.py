"""The space in which birds are compared: from words or a user's vectors to short unit vectors.

1. A word's weight in a document is log(1 + count) times its rarity.
2. The anchors are all documents, or a sample. One that repeats an earlier one is left out, so
   repeats fly and get a cluster, but have no say in what the clusters are.
3. An inverted index links each anchor to its nearest. This keeps the rare words that tie short
   texts together. A search reads only the rarest words' lists, so the time is linear.
4. The anchors' rows are centred, reduced by a randomised SVD, and averaged twice over those links.
5. Each word is weighed anew by how alike its documents' vectors are, and 3 and 4 are repeated.
6. Every document, and later every new one, gets the mean vector of its nearest anchors.

A user's vectors skip steps 1 and 5.
"""
