# Copy this to .github/workflows/homeward.yaml, and comment.sh and tools.sh to .ci/. Set the two values under `env`,
# and the name of your default branch. No cluster credentials are needed.
name: homeward

env:
  HOMEWARD_GIT: https://git.example/homeward.git
  HOMEWARD_REV: COMMIT # A full hash, since it names the cache.

on:
  pull_request:
  # Only a cache that the default branch has saved serves every pull request, and it goes after 7 days unused.
  push: {branches: [main]}
  schedule: [{cron: "17 4 * * 1,4"}]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: homeward-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The diff starts from the merge base.
          persist-credentials: false

      - uses: actions/cache/restore@v4
        id: cache
        with:
          path: ~/.cargo/bin/homeward
          key: homeward-${{ env.HOMEWARD_REV }}

      - name: Build
        if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --no-default-features --git "$HOMEWARD_GIT" --rev "$HOMEWARD_REV" homeward

      # Saved now, since actions/cache would drop the build if a plan is invalid.
      - uses: actions/cache/save@v4
        if: steps.cache.outputs.cache-hit != 'true'
        with:
          path: ~/.cargo/bin/homeward
          key: homeward-${{ env.HOMEWARD_REV }}

      - name: Get kustomize and helm
        run: |
          .ci/tools.sh "$RUNNER_TEMP/tools"
          echo "$RUNNER_TEMP/tools" >>"$GITHUB_PATH"

      - name: Validate
        run: homeward validate

      # It runs for invalid plans too, so that the comment never shows an older commit's report.
      - name: Diff
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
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
