# Generated from the declared keys by `make schema`. Do not edit.
$schema: https://json-schema.org/draft/2020-12/schema
title: refeval configuration
type: object
additionalProperties: false
required: [models, benchmarks]
properties:
  models:
    description: The models to evaluate.
    type: array
    minItems: 1
    items:
      type: object
      additionalProperties: false
      required: [name, backend]
      properties:
        name: {description: The label in results., type: string, minLength: 1}
        model: {description: Which model. Each backend says what it takes., type: string, format: path, minLength: 1}
        family:
          description: Prompt and coordinates. A name, or a mapping of `base` and the fields to override. Guessed
            from `model` where known, else generic-unit.
          type: [string, object]
          additionalProperties: true
        read_as:
          description: Read coordinates as this family does and keep the prompt, so no request is repeated.
          type: [string, object]
          additionalProperties: true
        revision: {description: 'A hub revision, or any word that tells checkpoints apart. Under a new one, all
            requests are new.', type: string}
        tasks:
          description: Limits the model to these tasks. By default, all that it can do.
          type: array
          items:
            type: string
            enum: [bbox_rec, point, mask, bbox, seg]
          minItems: 1
          uniqueItems: true
        min_score: {description: 'Where any number of targets may be right, boxes under this confidence are dropped.',
          type: number, minimum: 0, maximum: 1}
        segmenter: {description: 'Turns boxes or points into masks. A SAM or SAM 2 hub name or folder, or `box`
            to fill boxes in.', type: string, format: path, minLength: 1}
        device:
          description: Where a local model or the segmenter runs. auto takes CUDA, else MPS, else the CPU.
          type: string
          pattern: ^(auto|cpu|mps|cuda(:[0-9]+)?)$
          examples: [auto, cpu, mps, cuda, 'cuda:1']
          default: auto
        series: {description: The line in the report's history chart that this model is a version of., type: string}
        version: {description: Its place in the series., type: string}
        date:
          description: Its place in the series, as YYYY-MM-DD.
          type: string
          format: date
          examples: ['2026-03-31']
        published: {description: The row of the published scores to set beside it. Matched by name where left out.,
          type: string}
        variants:
          description: Models of their own, named `name:variant`, each with keys that override the entry's. Only
            they run.
          type: object
          additionalProperties:
            type: [object, 'null']
        prompt:
          description: Replaces the prompt. One text for the grounding tasks, or a mapping from task to text.
          type: [string, object]
          additionalProperties: false
          properties:
            bbox_rec: {type: string}
            point: {type: string}
            mask: {type: string}
            bbox: {type: string}
            seg: {type: string}
        repeats: {description: Independent draws of each answer. Scores are their mean., type: integer, minimum: 1,
          maximum: 100, default: 1}
        redo:
          description: Stored answers of these kinds are requested again, each time that the config runs.
          type: array
          items:
            type: string
            enum: [empty, cut-off]
          uniqueItems: true
        price:
          description: What a million tokens cost, in any currency.
          type: object
          additionalProperties: false
          required: [input, output]
          properties:
            input: {type: number, minimum: 0}
            output: {type: number, minimum: 0}
        max_cost: {description: No request is sent that would take the cost of the entry's stored answers past this.,
          type: number, minimum: 0}
        processor: {description: 'Options for a local model''s processor, such as do_image_splitting or max_pixels.',
          type: object, additionalProperties: true}
        dtype:
          description: A local model's precision. auto is a chat model's own on a GPU, and otherwise float32.
          type: string
          enum: [auto, float32, float16, bfloat16]
          default: auto
        system_prompt: {description: 'A system message, sent before each request.', type: string}
        generation:
          description: Overrides the protocol's settings (temperature 0, max_tokens 1024). A null leaves one out.
          type: object
          additionalProperties: true
          properties:
            temperature:
              type: [number, 'null']
              minimum: 0
            top_p:
              type: [number, 'null']
              minimum: 0
              maximum: 1
            top_k:
              type: [integer, 'null']
            seed:
              type: [integer, 'null']
            max_tokens:
              type: [integer, 'null']
              minimum: 1
            max_completion_tokens:
              type: [integer, 'null']
              minimum: 1
            max_new_tokens:
              type: [integer, 'null']
              minimum: 1
            min_tokens:
              type: [integer, 'null']
              minimum: 0
            min_new_tokens:
              type: [integer, 'null']
              minimum: 0
            frequency_penalty:
              type: [number, 'null']
            presence_penalty:
              type: [number, 'null']
            repetition_penalty:
              type: [number, 'null']
            min_p:
              type: [number, 'null']
        extra_body:
          description: Further fields for the body of each request.
          type: object
          additionalProperties: true
          properties:
            mm_processor_kwargs: {type: object}
        allow_cut_off: {description: Go on even if nearly all of the first answers are cut off or empty., type: boolean,
          default: false}
        api_url: {description: 'The server''s base URL, such as http://localhost:8000/v1.', type: string}
        serve:
          description: 'In place of `api_url`, a server for the job to start: vllm, sglang, transformers or a mapping.'
          type: [string, object]
          additionalProperties: false
          format: word
          properties:
            engine:
              type: string
              enum: [vllm, sglang, transformers]
            command:
              type: array
              items: {type: string}
            args:
              type: array
              items: {type: string}
            gpus: {type: integer, minimum: 0}
            mem_mb: {type: integer, minimum: 1}
            start_timeout: {type: number, exclusiveMinimum: 0}
        api_key_env: {description: The name of the environment variable that holds the key. Leave out to send none.,
          type: string}
        api_key_header:
          description: The header that carries the key, for a gateway that takes no bearer token.
          type: string
          pattern: ^[A-Za-z][A-Za-z0-9_-]*$
          examples: [api-key, x-api-key]
        concurrency: {description: 'The most requests in flight, over all of the model''s jobs. Fewer are sent if
            the server throttles.', type: integer, minimum: 1, default: 32}
        requests_per_minute: {description: 'The most requests a minute, retries included, over all of the model''s
            jobs.', type: number, exclusiveMinimum: 0}
        retries: {description: Further tries for a request that meets a temporary fault., type: integer, minimum: 0,
          default: 8}
        timeout: {description: 'Seconds for one request, not counting its wait behind earlier ones that the server
            is answering.', type: number, exclusiveMinimum: 0, default: 300}
        max_outage: {description: Seconds to wait for a server that has stopped answering. By default 120 for each
            of `retries`., type: number, minimum: 0}
        detail:
          description: The resolution at which the server is to look at an image. Leave out to send none.
          type: string
          enum: [auto, low, high, original]
        files:
          description: The predictions files, one for each split and task.
          type: array
          items:
            type: object
            additionalProperties: false
            required: [benchmark, path]
            properties:
              benchmark: {type: string, description: A benchmark's label or name.}
              split: {type: string, description: Needed where the benchmark lists several.}
              task:
                type: string
                enum: [bbox_rec, point, mask, bbox, seg]
              path: {type: string, format: path}
              encoding: {type: string, description: 'Of a file that is not UTF-8 or UTF-16, such as cp1250.'}
          minItems: 1
        batch_size: {description: Requests in one batch of a local chat model., type: integer, minimum: 1, default: 8}
        adapter: {description: 'A LoRA adapter''s hub name or folder, loaded on top of `model`.', type: string,
          format: path, minLength: 1}
        trust_remote_code: {description: Run the code that comes with the checkpoint., type: boolean, default: false}
        device_map:
          description: Spreads the model over several devices, in place of `device`.
          type: [string, object]
          enum: [auto, balanced, balanced_low_0, sequential]
          additionalProperties: true
        gpus: {description: 'With `device_map`, the GPUs that a cluster job asks for.', type: integer, minimum: 1}
        backend: {description: Which backend., type: string}
  benchmarks:
    description: The benchmarks to evaluate on.
    type: array
    minItems: 1
    items:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {description: Which benchmark., type: string}
        label: {description: 'Its name in results, where one benchmark is listed twice.', type: string, minLength: 1}
        splits:
          description: By default, the partition's splits that the source has.
          type: array
          items: {type: string, minLength: 1}
          minItems: 1
          uniqueItems: true
        tasks:
          description: By default the benchmark's first task.
          type: array
          items:
            type: string
            enum: [bbox_rec, point, mask, bbox, seg]
          minItems: 1
          uniqueItems: true
        partition: {description: 'By default the one that papers use, or that a local source holds.', type: string,
          format: word}
        source: {description: A local file or folder instead of the download. Its layout is recognised., type: string,
          format: path, minLength: 1}
        images: {description: 'The images'' folder, or a mirror''s URL, where the source has none.', type: string,
          format: path}
        encoding: {description: 'The encoding of local text files that are not UTF-8 or UTF-16, such as cp1250.',
          type: string, minLength: 1}
        scorer: {description: 'A scorer in place of the benchmark''s own, for the tasks that it scores.', type: string}
        box_format:
          description: How a custom benchmark writes its boxes.
          type: string
          enum: [xyxy, xywh, cxcywh, yxyx]
          default: xyxy
        normalized: {description: A custom benchmark's boxes are fractions of the image's width and height., type: boolean,
          default: false}
        box_scale: {description: 'What stands for the image''s whole width or height in a custom benchmark: 100
            or 1000.', type: integer, minimum: 1}
        targets:
          description: How many targets a custom benchmark's rows may have. By default, what its rows show.
          type: string
          enum: [one, any, one_or_none]
        columns: {description: 'A custom benchmark''s own names for image, expression, box, mask, id, group, width
            and height. `box` may be four columns, and `group` several.', type: object, additionalProperties: true}
        question: {description: 'The words around {expression} in a custom benchmark''s questions.', type: string}
        revision: {description: 'The commit, tag or branch of a `source` on the hub. By default main.', type: string}
        subset: {description: 'The configuration of a `source` on the hub, where it has several.', type: string}
        reviewed_labels: {description: 'Adds the group `clean` to RefCOCO, + and g: the folder of Ref-L4''s reviewed
            labels, or `download`.', type: string, format: path, minLength: 1}
        language:
          description: 'Of ScreenSpot-Pro''s instructions: English or Chinese.'
          type: string
          enum: [en, cn]
          default: en
  protocol:
    description: Whose prompts, parser and rules for missing answers apply.
    type: string
    enum: [standard, official, evalscope, lmms-eval]
    default: standard
  limit:
    description: Samples per split, or a fraction of it. A seeded draw; a larger limit includes a smaller one.
    type: [number, 'null']
    exclusiveMinimum: 0
    default: null
  seed: {description: 'Seeds the draw, the bootstrap and generated splits.', type: integer, minimum: 0, default: 0}
  shards: {description: Jobs that share one model's requests., type: integer, minimum: 1, maximum: 512, default: 1}
  allow_failed: {description: How many of a model's requests may fail and be scored as wrong., type: integer, minimum: 0,
    default: 0}
  cache: {description: The folder for downloads and images. Projects can share one., type: string, format: path,
    default: resources}
  results:
    description: The folder for the report and the exports. Runs with different ones can go on at the same time.
    type: string
    format: path
    pattern: ^[^{}]+$
    examples: [results/ablation]
    default: results
  log_to:
    description: Trackers that the scores are sent to, by step for a series.
    type: array
    items:
      type: string
      enum: [mlflow, tensorboard, wandb]
    uniqueItems: true
