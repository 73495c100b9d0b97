"""Whisper, from transformers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wfst_asr.acoustic.hub import PURPOSE, WHISPER, load_network
from wfst_asr.errors import FormatError, UnsupportedError, require
from wfst_asr.fusion.attention import attention_search
from wfst_asr.fusion.hypotheses import Floats, Hypothesis, ended, log_softmax
from wfst_asr.fusion.models import TokenModel
from wfst_asr.fusion.scorer import Scorer, State
from wfst_asr.fusion.timing import loudness, token_spans
from wfst_asr.fusion.vocabulary import Vocabulary
from wfst_asr.io.audio import Samples

torch = require("torch", PURPOSE, "neural")

SILENT = 1e-4  # of full scale: Whisper invents words for such a window, and is sure of them
NO_SPEECH, UNSURE = 0.6, -1.0  # Whisper's rule: no speech is likelier than this, and the mean log-probability lower
TOKENS_A_SECOND, SPARE_TOKENS = 15, 20  # ends a text that repeats itself
DISCOURAGED = 30.0  # the cost of the symbols that Whisper's settings suppress, which a grammar may still need


class Whisper(TokenModel):
    """Without a `language`, that of each window is detected."""

    def __init__(self, name: str, language: str | None = None, device: str | None = None) -> None:
        helpers = ("AutoFeatureExtractor", "AutoTokenizer")
        self.network, self.extractor, self.tokenizer = load_network(name, WHISPER, *helpers, device=device)
        self.vocabulary, ids = Vocabulary(self.tokenizer), self.tokenizer.get_vocab()
        config, settings = self.network.config, self.network.generation_config
        self.sample_rate, self.window = self.extractor.sampling_rate, self.extractor.chunk_length
        self.frame_shift = self.window / config.max_source_positions
        try:
            self.end, self.begin = ids["<|endoftext|>"], ids["<|startoftranscript|>"]
            self._transcribe, self._untimed = ids["<|transcribe|>"], ids["<|notimestamps|>"]
        except KeyError as error:
            raise FormatError(f"{name}: its tokenizer lacks {error}; save Whisper's own with it") from None
        multilingual = getattr(settings, "is_multilingual", config.vocab_size >= 51865)
        # The languages lie between the start and the two tasks.
        known = {token[2:-2]: i for token, i in ids.items() if self.begin < i < self._transcribe - 1 and multilingual}
        if language is not None and language.lower() not in (known or ["en"]):
            raise UnsupportedError(
                f"{name} has no language {language!r}; give one of {' '.join(sorted(known or ['en']))}"
            )
        self._languages = [known[language.lower()]] if known and language else list(known.values())

        self.penalties = np.zeros(config.vocab_size, np.float32)
        self.penalties[settings.suppress_tokens or []] = DISCOURAGED
        self.penalties[self.end + 1 :] = np.inf
        layers, heads = config.decoder_layers, config.decoder_attention_heads
        upper_half = [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
        aligning = getattr(settings, "alignment_heads", None) or upper_half
        self.alignment_heads = [[head for at, head in aligning if at == layer] for layer in range(layers)]

    @torch.inference_mode()
    def encode(self, samples: Samples) -> Any:
        features = self.extractor(samples, sampling_rate=self.sample_rate, return_tensors="pt").input_features
        return self.network.get_encoder()(features.to(self.network.device)).last_hidden_state

    @torch.inference_mode()
    def search(self, samples: Samples, scorer: Scorer, state: State, last: bool) -> list[Hypothesis]:
        levels = loudness(samples, round(self.frame_shift * self.sample_rate))
        nothing = [ended(scorer, Hypothesis(0.0, state), last)]
        if levels.max(initial=0) < SILENT:
            return nothing
        listener = _Listener(self, self.encode(samples), levels)
        opening = log_softmax(listener.run([0], [self.begin])[0][0])
        spoken = [self._languages[opening[self._languages].argmax()], self._transcribe] if self._languages else []
        for token in spoken:
            listener.run([0], [token])
        listener.last_of_prompt = self._untimed
        found = attention_search(listener, scorer, state, last)
        sureness = sum(step.log_prob for step in found[0].steps) / (len(found[0].steps) + 1)
        return nothing if np.exp(opening[self._untimed - 1]) > NO_SPEECH and sureness < UNSURE else found


class _Listener:
    """Runs the decoder's layers itself, so that all rows share the audio's keys and values and none is copied."""

    last_of_prompt: int

    def __init__(self, model: Whisper, heard: Any, levels: Floats) -> None:
        self._model, self._decoder, self._levels = model, model.network.get_decoder(), levels
        self._heads = model.network.config.decoder_attention_heads
        self.end_token = model.end
        by_length = SPARE_TOKENS + round(TOKENS_A_SECOND * len(levels) * model.frame_shift)
        self.max_tokens = min(by_length, model.network.config.max_target_positions - 4)
        self._audio = [self._keys_and_values(layer.encoder_attn, heard).contiguous() for layer in self._decoder.layers]
        self._text = [audio[..., :0, :] for audio in self._audio]  # by layer: [2, rows, heads, tokens, size]
        self._attention: list[Floats] = []  # by step: [rows, aligning heads, frames]

    def first(self) -> Floats:
        logits = self.step([0], [self.last_of_prompt])
        logits[:, self.end_token] -= DISCOURAGED
        return logits

    def step(self, rows: Sequence[int], tokens: Sequence[int]) -> Floats:
        logits, attention = self.run(rows, tokens)
        self._attention.append(attention)
        return logits - self._model.penalties

    def spans(self, rows: Sequence[int]) -> list[tuple[int, int]]:
        return token_spans(
            np.stack([step[row] for step, row in zip(self._attention, rows, strict=False)]), self._levels
        )

    def run(self, rows: Sequence[int], tokens: Sequence[int]) -> tuple[Floats, Floats]:
        """Return the logits after `tokens`, and where the aligning heads looked."""
        decoder, looks = self._decoder, []
        x = decoder.embed_tokens.weight[list(tokens)] + decoder.embed_positions.weight[self._text[0].shape[3]]
        for index, layer in enumerate(decoder.layers):
            normed = layer.self_attn_layer_norm(x)[:, None]
            new = self._keys_and_values(layer.self_attn, normed)
            self._text[index] = torch.cat([self._text[index][:, list(rows)], new], 3)
            x = x + self._attend(layer.self_attn, normed, self._text[index])[0]
            # The rows are the queries of a single sequence.
            heard, weights = self._attend(
                layer.encoder_attn, layer.encoder_attn_layer_norm(x)[None], self._audio[index]
            )
            looks.append(weights[0, self._model.alignment_heads[index], :, : len(self._levels)])
            x = x + heard
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        logits = self._model.network.proj_out(decoder.layer_norm(x))
        return logits.cpu().numpy(), torch.cat(looks).transpose(0, 1).cpu().numpy()

    def _split(self, x: Any) -> Any:
        return x.unflatten(-1, (self._heads, -1)).transpose(1, 2)

    def _keys_and_values(self, attention: Any, x: Any) -> Any:
        return torch.stack([self._split(attention.k_proj(x)), self._split(attention.v_proj(x))])

    def _attend(self, attention: Any, x: Any, memory: Any) -> tuple[Any, Any]:
        weights = (self._split(attention.q_proj(x) * attention.scaling) @ memory[0].mT).softmax(-1)
        return attention.out_proj((weights @ memory[1]).transpose(1, 2).flatten(2).flatten(0, 1)), weights
