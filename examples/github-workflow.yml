# Copy this to .github/workflows/certify.yml, and change MODEL.
#
# certify is not on PyPI, where that name is another project's. Set the repository variable
# CERTIFY_SOURCE to a git URL with a commit (git+https://HOST/OWNER/certify@COMMIT), or to the
# path of a copy in your repository (./tools/certify).
name: certify

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  MODEL: models/corrector.npz

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install certify
        env:
          CERTIFY_SOURCE: ${{ vars.CERTIFY_SOURCE }}
        run: python -m pip install "${CERTIFY_SOURCE:?set this repository variable}" onnx onnxruntime

      # The gate: any exit code but 0 fails the job. 1 is refuted, 3 undecided, 2 bad input.
      # Requirements come from the model and from [tool.certify] in pyproject.toml.
      # To gate on an audit, write `audit` for `check`, and add "--log LOG --answers SHEET" both
      # to it and to `verify` below.
      - name: Check the corrector
        run: |
          mkdir -p certificate
          certify check "$MODEL" \
            -o certificate/certificate.json \
            -o certificate/summary.md \
            -o certificate/junit.xml \
            -o certificate/report.html

      - name: Show the job summary
        if: ${{ !cancelled() && hashFiles('certificate/summary.md') != '' }}
        run: cat certificate/summary.md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep the reports, whatever the verdict
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: certificate
          path: certificate/
          if-no-files-found: ignore

      # These run only if the gate passed. Deploy this file, not a rewrite of the model.
      - name: Export the certified patch
        run: |
          certify export "$MODEL" -o patch.onnx
          certify verify certificate/certificate.json "$MODEL" --export patch.onnx

      - name: Keep the patch
        uses: actions/upload-artifact@v4
        with:
          name: patch
          path: patch.onnx
