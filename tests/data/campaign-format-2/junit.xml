<?xml version='1.0' encoding='utf-8'?>
<testsuites name="campaign" tests="3" failures="1" errors="0" time="0.197">
  <testsuite name="walk1d" tests="2" failures="1" errors="0" time="0.197">
    <testcase classname="walk1d" name="walk1d [narrow, simulator.threshold=10.0], estimate, seed 0" time="0.126">
      <failure message="The upper bound, 0.2852, is not under 0.1." type="failed">The upper bound, 0.2852, is not under 0.1.
Saved in /tmp/fixture/campaign-format-2/jobs/walk1d-narrow-estimate-seed0-fde2d9eeb024</failure>
    </testcase>
    <testcase classname="walk1d" name="walk1d [wide, simulator.threshold=20.0], estimate, seed 0" time="0.070">
      <system-out>The upper bound, 0.05963, is under 0.1.
Saved in /tmp/fixture/campaign-format-2/jobs/walk1d-wide-estimate-seed0-89d7840cca7a</system-out>
    </testcase>
  </testsuite>
  <testsuite name="campaign" tests="1" failures="0" errors="0" time="0.000">
    <testcase classname="campaign" name="under 2 failures an hour" time="0.000">
      <system-out>The upper bound, 0.8686, is under 2.</system-out>
    </testcase>
  </testsuite>
</testsuites>