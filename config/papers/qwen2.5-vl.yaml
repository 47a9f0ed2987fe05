# Qwen2.5-VL-7B on the eight RefCOCO splits. Never run at full size.
# The authors published no evaluation script. If the server limits pixels, give the family the same limits.
models:
  - name: qwen2.5-vl-7b
    backend: openai
    model: Qwen/Qwen2.5-VL-7B-Instruct
    api_url: http://localhost:8000/v1

benchmarks:
  - name: refcoco
    splits: [val, testA, testB]
  - name: refcoco+
    splits: [val, testA, testB]
  - name: refcocog
    splits: [val, test]

protocol: official
