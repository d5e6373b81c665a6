<!-- A Windows service, for the WinSW wrapper. See docs/deploying.md. For the bridge, copy it and change id, name and "serve". -->
<service>
  <id>slr-tracker</id>
  <name>slr-tracker</name>
  <description>Steers the laser ranging telescope.</description>
  <executable>%BASE%\venv\Scripts\python.exe</executable>
  <arguments>-m slr_tracker serve --config "%BASE%\station.toml"</arguments>
  <!-- The default storage.directory then lies in this folder. -->
  <env name="USERPROFILE" value="%BASE%"/>
  <!-- Addresses and shares are there by then. -->
  <delayedAutoStart>true</delayedAutoStart>
  <!-- WinSW stops it with Ctrl+C. The daemon must get that first, to send its last message. -->
  <stopparentprocessfirst>true</stopparentprocessfirst>
  <stoptimeout>10 sec</stoptimeout>
  <!-- After a crash it comes back disarmed. -->
  <onfailure action="restart" delay="10 sec"/>
  <log mode="roll-by-size"/>
</service>
