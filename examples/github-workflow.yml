# Copy this to .github/workflows/certify.yml. It audits each pull request that changes the patches
# against the branch that it targets, which is taken to be what is live.
#
#   patches.txt        the model files, one a line, in the order in which they are applied
#   audit/log.parquet  a sample of traffic, with the classifier's own answers under `predicted`
#   audit/sheet.csv    the answered sheet: `certify sample`, with the arguments of `audit` below
#
# Requirements and the names of columns come from [tool.certify] in pyproject.toml.
name: certify

on:
  pull_request:
    paths: [patches.txt, "models/**"]

permissions:
  contents: read

env:
  # certify is not on PyPI, where that name is another project's. Give the path of a copy in your
  # repository, or a git URL with a commit (git+https://HOST/OWNER/certify@COMMIT). It stands here
  # since a pull request from a fork cannot read the repository's variables.
  CERTIFY_SOURCE: ./tools/certify
  LOG: audit/log.parquet
  SHEET: audit/sheet.csv

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false

      - name: Fetch what is live
        uses: actions/checkout@v5
        with:
          ref: ${{ github.base_ref }}
          path: live
          lfs: true
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      # A log from `certify embed` needs no encoder here.
      - name: Install certify
        run: python -m pip install "$CERTIFY_SOURCE" onnx onnxruntime

      # The gate: any exit code but 0 fails the job. 1 is refuted, 3 undecided, 2 bad input.
      # Only a pass goes on to the export. Deploy that file, not a rewrite of the model.
      - name: Audit the change, then export and verify it
        run: |
          mkdir -p certificate
          touch live/patches.txt  # there is none before the first patch
          mapfile -t models < <(sed 's/\r//; /^$/d' patches.txt)
          mapfile -t live < <(sed 's/\r//; /^$/d; s|^|--baseline=live/|' live/patches.txt)
          change=("${models[@]}" "${live[@]}" --log "$LOG" --answers "$SHEET")
          certify audit "${change[@]}" \
            -o certificate/certificate.json \
            -o certificate/summary.md \
            -o certificate/junit.xml \
            -o certificate/report.html
          if [ "${#models[@]}" -gt 0 ]; then
            certify export "${models[@]}" -o patch.onnx
            change+=(--export patch.onnx)
          fi
          certify verify certificate/certificate.json "${change[@]}"

      - name: Post the summary
        if: ${{ !cancelled() && hashFiles('certificate/summary.md') != '' }}
        run: cat certificate/summary.md >> "$GITHUB_STEP_SUMMARY"

      # The reports quote rows of the log.
      - name: Keep the reports, whatever the verdict
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: certificate
          path: certificate/
          if-no-files-found: ignore

      - name: Keep the patch
        uses: actions/upload-artifact@v6
        with:
          name: patch
          path: patch.onnx
          if-no-files-found: ignore
