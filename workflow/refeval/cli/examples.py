"""The examples with which --help ends, by command. A test parses each."""

_SERVED = "--model my-model --api-url http://localhost:8000/v1"

EXAMPLES = {
    "run": (
        "refeval run --config limit=100",
        "refeval run --configfile mine.yaml --estimate",
    ),
    "eval": (
        "# a trial on 100 samples; without --limit, their answers are reused",
        f"refeval eval {_SERVED} \\",
        "    --datasets refcoco --splits val --limit 100",
        "# a checkpoint, on a server that is started for it",
        "refeval eval --model out/checkpoint-500 --serve vllm --datasets screenspot-pro",
        "# a hosted model, with a limit on the cost",
        "refeval eval --model my-model --api-url https://api.example.com/v1 \\",
        "    --api-key-env MY_KEY --datasets refcoco \\",
        "    --price '{input: 0.2, output: 0.6}' --max-cost 5",
        "# your own data",
        f"refeval eval {_SERVED} \\",
        "    --datasets custom --source my-data.csv",
    ),
    "score": (
        "refeval score --benchmark refcoco --split val --predictions answers.jsonl",
        "refeval score --benchmark screenspot-pro --predictions log.json --name theirs",
    ),
    "table": (
        "refeval table --intervals",
        "refeval table base ours=s1,s2,s3 --benchmark refcoco --format tex",
    ),
    "plot": ("refeval plot base tuned --output bars.pdf",),
    "compare": (
        "refeval compare tuned base",
        "refeval compare a.jsonl b.jsonl --benchmark refcoco --split val",
    ),
    "overlap": ("refeval overlap train-images.txt --export seen.txt",),
    "samples": (
        "refeval samples --right tuned --wrong base",
        "refeval samples --all-wrong --export hard.jsonl",
    ),
    "parse": ("echo '[100, 200, 500, 900]' | refeval parse --family qwen3-vl --size 640x480",),
    "probe": (f"refeval probe {_SERVED}",),
}
