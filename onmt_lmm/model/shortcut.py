"""A short path from a source token's embedding to what attention reads (Nguyen and Chiang 2018)."""

from __future__ import annotations

from torch import Tensor, nn


class LexicalShortcut(nn.Module):
    """Through the encoder alone, a rare token's identity is slow to reach the decoder."""

    def __init__(self, embedding: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.memory_norm = nn.LayerNorm(hidden)
        self.embedding_norm = nn.LayerNorm(embedding)
        self.linear = nn.Linear(embedding, hidden, bias=False)
        self.dropout = nn.Dropout(dropout)

    def forward(self, memory: Tensor, embedded: Tensor) -> Tensor:
        """For the encoder's output (B, L, H) and its tokens' embeddings (B, L, E)."""
        return self.memory_norm(memory) + self.linear(self.dropout(self.embedding_norm(embedded)))
