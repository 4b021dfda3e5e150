"""Ranks sentences by meaning. MiniLM from its ONNX file shares one compiled function with NumPy pooling.

Needs `pip install 'fusecl[onnx,examples]'`. The first run downloads the model, which has 90 MB.
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

import fusecl

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "How do I make my array code run faster?",
    "The soup needs a little more salt.",
    "Compiling NumPy functions speeds them up.",
    "Trains to the coast leave every hour.",
    "Vectorised loops outperform interpreted ones.",
]


def tokenize(sentences):
    """Token ids, and a mask that is 0 on padding."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    encodings = tokenizer.encode_batch(sentences, padding=Padding(), truncation=Truncation(256))
    return np.int64([x.ids for x in encodings]), np.int64([x.attention_mask for x in encodings])


def similarity_function(weights="onnx/model.onnx"):
    model = fusecl.load_model(hf_hub_download(REPOSITORY, weights))

    def similarities(ids, mask):
        """The cosine of the angle between the embeddings of each pair of sentences."""
        outputs = model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
        sums = np.where(mask[..., None], outputs["last_hidden_state"], 0).sum(axis=1)
        embeddings = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return embeddings @ embeddings.T

    return similarities


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="a query, then the candidates")
    sentences = parser.parse_args().sentences
    scores = fusecl.compile(similarity_function())(*tokenize(sentences))[0]
    print(sentences[0])
    for k in 1 + np.argsort(-scores[1:]):
        print(f"  {scores[k]:6.3f}  {sentences[k]}")
