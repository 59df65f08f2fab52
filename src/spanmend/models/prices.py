"""What a reply cost, in US dollars. No network is involved."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prices:
    """The operator's prices for a million tokens. With neither, the model's list price is used."""

    model: str
    input: float = 0
    output: float = 0

    def cost(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float | None:
        if self.input or self.output:
            return (input_tokens * self.input + output_tokens * self.output) / 1e6
        import genai_prices  # only runs with a model need its tables

        usage = genai_prices.Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=min(cached_tokens, input_tokens),
        )
        try:
            return float(genai_prices.calc_price(usage, self.model).total_price)
        except LookupError:
            return None
