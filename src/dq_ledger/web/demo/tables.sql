-- The demo's warehouse, from the views of the package's files. Each table's `date` is the day of its load.
CREATE TABLE flights AS
SELECT make_date(year, month, day) AS date, carrier, flight, tailnum, origin, dest, sched_dep_time, hour, dep_time,
    dep_delay, arr_time, arr_delay, distance
FROM flights_file ORDER BY date;

CREATE TABLE weather AS
SELECT make_date(year, month, day) AS date, origin, hour, temp, wind_speed, precip, visib FROM weather_file
ORDER BY date;

-- The incident is made up. The source has no weather for the last day, so that repeats the day before, in JFK's
-- case in kelvins.
INSERT INTO weather
SELECT * REPLACE (date + 1 AS date, if(origin = 'JFK', round((temp + 459.67) / 1.8, 2), temp) AS temp)
FROM weather WHERE date = DATE '2013-12-30';

CREATE TABLE planes AS SELECT tailnum, year, manufacturer, engines, seats FROM planes_file;

CREATE TABLE departures AS
SELECT date, carrier, flight, origin, dep_delay, temp, seats
FROM flights LEFT JOIN (SELECT date, origin, avg(temp) AS temp FROM weather GROUP BY ALL) USING (date, origin)
LEFT JOIN planes USING (tailnum)
WHERE dep_time IS NOT NULL ORDER BY date;

CREATE TABLE delays AS
SELECT date, origin, count(*) AS departures, avg(dep_delay) AS mean_delay FROM departures GROUP BY ALL ORDER BY date;
