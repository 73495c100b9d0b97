"""Tiny random networks, in the layouts that icefall and NeMo export."""

import json

import numpy as np
import onnx
from onnx import numpy_helper, parser

PIECES = ["▁a", "▁b", "c", "▁d", "e"]
SIZE, MELS = 8, 80


def save(path, text, weights, **metadata):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> network {text}')
    arrays = {
        name: np.array(value, np.int64 if isinstance(value, list) else np.float32) for name, value in weights.items()
    }
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in arrays.items())
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)


def random(seed, *shape, scale=1.0):
    return np.random.default_rng(seed).normal(0, scale, shape)


def write_tokens(path, tokens):
    path.write_text("".join(f"{token} {number}\n" for number, token in enumerate(tokens)), "utf-8")


def _filters(width, length):
    """They add up to zero over the bins, so that the tokens follow the spectrum and not the level."""
    filters = random(0, width, MELS, length, scale=0.5 / length**0.5)
    return filters - filters.mean(1, keepdims=True)


def icefall(folder, transducer, streaming, version="zipformer2", batch="N"):
    write_tokens(folder / "tokens.txt", ["<blk>", *PIECES, *["#0", "#1"] * (not streaming or not transducer)])
    width, last = (SIZE, "Identity") if transducer else (6, "LogSoftmax")
    front = "t = Transpose<perm=[0,2,1]>(x) c = Conv<strides=[4]>(t, w) h = Transpose<perm=[0,2,1]>(c)"
    path = folder / ("encoder.onnx" if transducer else "model.onnx")
    if not streaming:
        text = f"""(float[N,T,80] x, int64[N] x_lens) => (float[N,U,{width}] encoder_out, int64[N] encoder_out_lens)
            {{ {front} encoder_out = {last}(h) l = Sub(x_lens, three) encoder_out_lens = Div(l, four) }}"""
        weights = {"w": _filters(width, 7), "three": [3], "four": [4]}
        save(path, text, weights, model_type=version if transducer else "zipformer2_ctc")
    else:
        if version == "zipformer2":
            states = ["float[4,N,4]", "float[1,N,4,6]", "float[4,N,4]", "float[4,N,4]", "float[N,8,1]", "float[N,8,1]"]
            states += ["float[N,128,3,19]", "int64[N]"]
            sizes = {"query_head_dims": 4, "value_head_dims": 4, "num_heads": 1}
        else:
            states = ["int64[1,N]", "float[1,N,8]", "float[1,4,N,4]", "float[1,4,N,2]", "float[1,4,N,2]"]
            states, sizes = [*states, "float[1,N,8,2]", "float[1,N,8,2]"], {"attention_dims": 4}
        inputs, outputs = (", ".join(f"{kind} {name}{n}" for n, kind in enumerate(states)) for name in "sn")
        kept = " ".join(f"n{n} = Identity(s{n})" for n in range(len(states)) if n != 2)
        text = f"""(float[N,45,80] x, {inputs}) => (float[N,8,{width}] out, {outputs}) {{ {front} {kept}
            n2 = Add(s2, one) m = ReduceMax<keepdims=0>(s2) k = Mul(m, pace) p = Sin(k) g = Add(h, p)
            out = {last}(g) }}"""
        weights = {"w": _filters(width, 17), "one": 1.0, "pace": random(1, width)}
        sizes |= {"encoder_dims": 8, "num_encoder_layers": 1, "cnn_module_kernels": 3, "left_context_len": 4}
        save(path, text, weights, model_type=version, T=45, decode_chunk_len=32, **sizes)
    if transducer:
        text = f"""(int64[{batch},2] y) => (float[{batch},8] decoder_out)
            {{ e = Gather(table, y) f = Flatten(e) decoder_out = MatMul(f, w) }}"""
        weights = {"table": random(2, 7, SIZE), "w": random(3, 2 * SIZE, SIZE, scale=0.3)}
        save(folder / "decoder.onnx", text, weights, context_size=2, vocab_size=6)
        text = f"""(float[{batch},8] encoder_out, float[{batch},8] decoder_out) => (float[{batch},6] logit)
            {{ s = Add(encoder_out, decoder_out) t = Tanh(s) logit = MatMul(t, w) }}"""
        save(folder / "joiner.onnx", text, {"w": random(4, SIZE, 6)}, joiner_dim=SIZE)
    return folder


def nemo(folder, kind, streaming=False, fused=False):
    """A `fused` one is laid out for onnx-asr, and any other for sherpa-onnx."""
    write_tokens(folder / ("vocab.txt" if fused else "tokens.txt"), [*PIECES, "<blk>"])
    metadata = {
        "model_type": "EncDecHybridRNNTCTCBPEModel",
        "subsampling_factor": 8,
        "vocab_size": 5 + (kind == "ctc" and not streaming),
    }
    metadata |= {
        "normalize_type": "" if streaming else "per_feature",
        "pred_rnn_layers": 1,
        "pred_hidden": SIZE,
        "url": kind,
    }
    if fused:
        metadata = {}
        (folder / "config.json").write_text(json.dumps({"model_type": f"nemo-conformer-{kind}"}))
    name, width, last = "outputs", SIZE, "outputs = Identity(h)"
    if kind == "ctc":
        name, width, last = "logprobs", 6, "t = Transpose<perm=[0,2,1]>(h) logprobs = LogSoftmax(t)"
    inputs, outputs = "float[B,80,T] audio_signal, int64[B] length", f"float[B,U,V] {name}"
    weights = {"w": _filters(width, 17 if streaming else 1), "seven": [7], "eight": [8]}
    body = "h = Conv<strides=[8]>(audio_signal, w) l = Add(length, seven) encoded_lengths = Div(l, eight)"
    outputs += ", int64[B] encoded_lengths" * (kind != "ctc" or streaming)
    if streaming:
        inputs += ", float[B,L,C,D] channel, float[B,L,D,K] time, int64[B] held"
        outputs += ", float[B,L,C,D] next_channel, float[B,L,D,K] next_time, int64[B] next_held"
        body = """c = Conv<strides=[8]>(audio_signal, w) next_channel = Add(channel, one) next_time = Identity(time)
            next_held = Identity(held) m = ReduceMax<keepdims=0>(channel) k = Mul(m, pace) p = Sin(k) h = Add(c, p)
            encoded_lengths = Div(length, eight)"""
        weights |= {"one": 1.0, "pace": random(1, width, 1)}
        metadata |= {f"cache_last_{cache}_dim{n}": 2 for cache in ("channel", "time") for n in (1, 2, 3)}
        metadata |= {"window_size": 25, "chunk_shift": 16}
    file = "model" if kind == "ctc" else "encoder-model" if fused else "encoder"
    save(folder / f"{file}.onnx", f"({inputs}) => ({outputs}) {{ {body} {last} }}", weights, **metadata)
    if kind != "ctc":
        _nemo_transducer(folder, 6 + 5 * (kind == "tdt"), fused)
    return folder


def _nemo_transducer(folder, n_logits, fused):
    history = "int32[B,U] targets, int32[B] target_length, float[1,B,8] input_states_1, float[1,B,8] input_states_2"
    states = "int32[B] prednet_lengths, float[1,B,8] output_states_1, float[1,B,8] output_states_2"
    predict = """e = Gather(table, targets) x = Transpose<perm=[1,0,2]>(e) prednet_lengths = Identity(target_length)
        y, output_states_1, output_states_2 = LSTM<hidden_size=8>(x, w, r, "", "", input_states_1, input_states_2)
        predicted = Transpose<perm=[1,2,0]>(output_states_1)"""
    join = """ft = Transpose<perm=[0,2,1]>(encoder_outputs) f = Unsqueeze(ft, two)
        gt = Transpose<perm=[0,2,1]>(predicted)
        g = Unsqueeze(gt, one) s = Add(f, g) t = Tanh(s) o = MatMul(t, out) outputs = Add(o, bias)"""
    lstm = {
        "table": random(2, 6, SIZE),
        "w": random(3, 1, 4 * SIZE, SIZE),
        "r": random(4, 1, 4 * SIZE, SIZE, scale=0.3),
    }
    joint = {"out": random(5, SIZE, n_logits), "bias": 2.0 * (np.arange(n_logits) == 5), "one": [1], "two": [2]}
    frame, logits = "float[B,8,T] encoder_outputs", f"float[B,T,U,{n_logits}] outputs"
    if fused:
        text = f"({frame}, {history}) => ({logits}, {states}) {{ {predict} {join} }}"
        save(folder / "decoder_joint-model.onnx", text, lstm | joint)
    else:
        save(folder / "decoder.onnx", f"({history}) => (float[B,8,U] predicted, {states}) {{ {predict} }}", lstm)
        save(folder / "joiner.onnx", f"({frame}, float[B,8,U] predicted) => ({logits}) {{ {join} }}", joint)
