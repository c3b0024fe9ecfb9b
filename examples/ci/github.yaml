# Copy this to .github/workflows/homeward.yaml, and comment.sh to .ci/comment.sh. Set the repository variables
# HOMEWARD_GIT and HOMEWARD_REV to where you build Homeward from. No cluster credentials are needed.
name: homeward

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: homeward-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The diff starts from the merge base.
          persist-credentials: false

      - uses: actions/cache@v4
        id: cache
        with:
          path: ~/.cargo/bin/homeward
          key: homeward-${{ vars.HOMEWARD_REV }}

      - name: Install
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          SOURCE: ${{ vars.HOMEWARD_GIT }}
          REV: ${{ vars.HOMEWARD_REV }}
        run: cargo install --locked --no-default-features --git "$SOURCE" --rev "$REV" homeward

      - name: Validate
        run: homeward validate

      # It runs for invalid plans too, so that the comment never shows an older commit's report.
      - name: Diff
        if: ${{ !cancelled() }}
        env:
          BASE: origin/${{ github.base_ref }}
        run: |
          status=0
          homeward diff --base "$BASE" -o markdown >"$RUNNER_TEMP/report.md" || status=$?
          test -s "$RUNNER_TEMP/report.md" || echo '### The diff failed. See the log.' >"$RUNNER_TEMP/report.md"
          cat "$RUNNER_TEMP/report.md" >>"$GITHUB_STEP_SUMMARY"
          test "$status" -le 1 # 1 means that there are changes.

      # A fork's token cannot write, so its report is only in the run's summary.
      - name: Comment
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          TOKEN: ${{ github.token }}
          AUTHOR: github-actions[bot]
          COMMENTS_URL: ${{ github.event.pull_request.comments_url }}
        run: .ci/comment.sh github "$RUNNER_TEMP/report.md"
