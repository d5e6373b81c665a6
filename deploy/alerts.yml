# Prometheus alert rules, for a scrape job named slr-tracker.
groups:
  - name: slr-tracker
    rules:
      - alert: SlrTrackerDown
        expr: up{job="slr-tracker"} == 0 or slr_loop_up == 0
        for: 30s
        annotations: {summary: "No corrections are being sent. Read the daemon's log."}
      - alert: SlrLoopRestarted
        expr: increase(slr_loop_restarts_total[10m]) > 0
        annotations: {summary: "The real-time loop was replaced, and came back disarmed."}
      - alert: SlrDisarmedItself
        expr: slr_reason{reason=~"runaway|not-following|unknown-offset"} == 1
        annotations: {summary: "Steering has stopped: {{ $labels.reason }}."}
      - alert: SlrCannotSteer
        expr: slr_reason{reason=~"bad-time|geometry|frozen|saturated|stale"} == 1
        for: 1m
        annotations: {summary: "Armed, but the frames cannot be steered on: {{ $labels.reason }}."}
      - alert: SlrDroppingFrames
        expr: rate(slr_frames_dropped_total[5m]) > 0.2 * rate(slr_frames_processed_total[5m])
        for: 5m
        annotations: {summary: "The computer does not keep up with the camera."}
      - alert: SlrSlow
        expr: slr_latency_from_arrival_seconds{quantile="0.99"} > 0.1 and on (instance) slr_state{state="locked"} == 1
        for: 2m
        annotations: {summary: "One correction in a hundred takes over 100 ms."}
      - alert: SlrStorageFailing
        expr: slr_storage_failing == 1
        for: 1m
        annotations: {summary: "The {{ $labels.what }} cannot be written."}
      - alert: SlrDiskLow
        expr: slr_disk_free_bytes < 2e9
        for: 10m
        annotations: {summary: "Under 2 GB are free for history and recordings."}
