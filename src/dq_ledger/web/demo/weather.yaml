name: weather
owner: weather-feed
rules:
  - {name: every_hour, check: row_count, condition: {geq_to: 48}, response: fetch the day from the stations again}
  - name: temp_in_fahrenheit
    column: temp
    check: between
    min: -20
    max: 110
    response: ask the station which unit it reports in, and fetch the day again
  - {column: wind_speed, check: between, min: 0, max: 150}
