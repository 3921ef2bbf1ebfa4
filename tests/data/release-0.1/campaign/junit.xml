<?xml version='1.0' encoding='utf-8'?>
<testsuites name="campaign" tests="2" failures="1" errors="0" time="0.273">
  <testsuite name="walk1d" tests="2" failures="1" errors="0" time="0.273">
    <testcase classname="walk1d" name="walk1d [narrow, simulator.threshold=8.0], auto, seed 0" time="0.158">
      <failure message="Found a failure at step 30, with surprise 1.073." type="failed">Found a failure at step 30, with surprise 1.073.
Saved in /tmp/release/campaign/jobs/walk1d-narrow-auto-seed0-edc345f6b60b</failure>
    </testcase>
    <testcase classname="walk1d" name="walk1d [wide, initial_state.0=1.0, simulator.threshold=45.0], auto, seed 0" time="0.115">
      <system-out>The likeliest found is a failure at step 30, with surprise 35.47.
Saved in /tmp/release/campaign/jobs/walk1d-wide-auto-seed0-179bb809a0c5</system-out>
    </testcase>
  </testsuite>
</testsuites>