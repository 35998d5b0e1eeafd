"""A language model with its linear layers in 8 and 4 bits: `python examples/quantized_model.py`.

Needs PyTorch and transformers. On the CPU it runs SmolLM2-135M-Instruct, whose weights it downloads
(270 MB). On a GPU it runs 1.2 billion random weights, and decodes under a CUDA graph. With the
argument `tiny`, both are a very small model with random weights.
"""

import copy
import sys
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

import tilewise as tw

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCKS = {"int8": (1, None), "int4": (1, 32)}  # The weights that share a scale.

# The opening of "Alice's Adventures in Wonderland" (1865), which is in the public domain.
TEXT = """Alice was beginning to get very tired of sitting by her sister on the bank, and of having
nothing to do: once or twice she had peeped into the book her sister was reading, but it had no
pictures or conversations in it, "and what is the use of a book," thought Alice, "without pictures
or conversations?" So she was considering in her own mind (as well as she could, for the hot day
made her feel very sleepy and stupid), whether the pleasure of making a daisy-chain would be worth
the trouble of getting up and picking the daisies, when suddenly a White Rabbit with pink eyes ran
close by her. There was nothing so very remarkable in that; nor did Alice think it so very much out
of the way to hear the Rabbit say to itself, "Oh dear! Oh dear! I shall be late!" (when she thought
it over afterwards, it occurred to her that she ought to have wondered at this, but at the time it
all seemed quite natural); but when the Rabbit actually took a watch out of its waistcoat-pocket,
and looked at it, and then hurried on, Alice started to her feet, for it flashed across her mind
that she had never before seen a rabbit with either a waistcoat-pocket, or a watch to take out of
it, and burning with curiosity, she ran across the field after it, and fortunately was just in time
to see it pop down a large rabbit-hole under the hedge.""".replace("\n", " ")


class QuantizedLinear(torch.nn.Module):
    def __init__(self, linear, format):
        super().__init__()
        self.weights = tw.quantize(linear.weight, format, block=BLOCKS[format]).T
        self.bias = linear.bias

    def forward(self, x):
        return tw.matmul(x, self.weights, bias=self.bias)


def quantized(model, format):
    model = copy.deepcopy(model)
    for name, module in list(model.named_modules()):
        if isinstance(module, torch.nn.Linear):
            model.set_submodule(name, QuantizedLinear(module, format))
    return model


def megabytes(model):
    """The table of embeddings stays in floats, although the last layer no longer shares it."""
    layers = [module for module in model.modules() if isinstance(module, QuantizedLinear)]
    return sum(x.nbytes for x in (*model.parameters(), *(each.weights for each in layers))) / 1e6


def perplexity(model, tokens):
    return float(model(tokens, labels=tokens).loss.exp())


def tokens_per_second(model, prompt, count):
    """The best of five runs, in which each step decodes the token after the prompt once more."""
    cache, length = model(prompt).past_key_values, prompt.shape[1]
    position = torch.tensor([[length]], device=prompt.device)
    mask = torch.zeros(1, 1, 1, length + 1, dtype=model.dtype, device=prompt.device)

    def step():
        own = copy.copy(cache)  # The model replaces the tensors in it with longer ones.
        own.layers = [copy.copy(layer) for layer in cache.layers]
        model(prompt[:, -1:], mask, position, own).logits.argmax(-1)

    step()
    if prompt.is_cuda:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
    run, wait = (graph.replay, torch.cuda.synchronize) if prompt.is_cuda else (step, lambda: None)
    times = []
    for _ in range(5):
        wait()
        start = time.perf_counter()
        for _ in range(count):
            run()
        wait()
        times.append(time.perf_counter() - start)
    return count / min(times)


def effect_of_the_batch(model, batch):
    """How far the logits of a sequence move when the others run beside it."""
    alone, together = (model(each, logits_to_keep=1).logits[0] for each in (batch[:1], batch))
    return float((alone - together).abs().max())


@torch.inference_mode()
def compare(original, tokens, steps):
    batch, gaps = tokens[0, : 16 * 8].view(16, 8), []
    print('| weights | perplexity | MB | tokens/s | logits, batch 1 to 16 | with "invariant" |')
    for format in (None, *BLOCKS):
        model = quantized(original, format) if format else original
        speed = tokens_per_second(model, tokens[:, :64], steps)
        usual = effect_of_the_batch(model, batch)
        with tw.defaults(precision="invariant"), tw.accelerate():
            gaps.append(effect_of_the_batch(model, batch))
        print(
            f"| {format or model.dtype} | {perplexity(model, tokens):.2f} | {megabytes(model):.0f} "
            f"| {speed:.1f} | {usual:.1e} | {gaps[-1]:.1e} |"
        )
    if any(gaps):
        print("One of PyTorch's own operators, such as the mean of a norm, follows the batch.")
    else:
        print('With "invariant", the logits are the same at batch 1 and 16.')


def random_model(device, dtype, width, depth, words):
    config = LlamaConfig(
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=depth,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=words,
        tie_word_embeddings=True,
    )
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(config, dtype=dtype, attn_implementation="eager")
        return model.eval(), torch.randint(words, (1, 256))


def published_model():
    options = {"dtype": torch.float32, "attn_implementation": "eager"}
    tokens = AutoTokenizer.from_pretrained(NAME)(TEXT, return_tensors="pt").input_ids
    return AutoModelForCausalLM.from_pretrained(NAME, **options), tokens


def main(size="full"):
    torch.manual_seed(0)
    cpu, *gpus = tw.devices()
    tiny = (128, 2, 500) if size == "tiny" else None
    print(f"{cpu.model}, {cpu.processors} threads")
    compare(*(random_model("cpu", torch.float32, *tiny) if tiny else published_model()), steps=16)
    if gpus and torch.cuda.is_available():
        print(f"{gpus[0].model}, with random weights")
        compare(*random_model("cuda", torch.bfloat16, *(tiny or (2048, 16, 128256))), steps=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
