# CLEVR-Ref+, and its false-premise diagnostic. Its val has 150,000 expressions, hence the limit.
models:
  - name: qwen2.5-vl-7b
    backend: openai
    model: Qwen/Qwen2.5-VL-7B-Instruct
    api_url: http://localhost:8000/v1
    generation: {max_tokens: 8192}  # room for a model that thinks
    segmenter: facebook/sam-vit-base  # turns its boxes into masks

  - name: whole-image
    backend: baseline

benchmarks:
  - name: clevr-ref+
    splits: [val, false-premise]
    tasks: [bbox_rec, mask]  # false-premise has only masks

limit: 5000
