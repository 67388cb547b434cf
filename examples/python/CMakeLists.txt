# The C++ end of the Python examples. Building it needs no Python.
mirrorbus_example(mirrorbus_robot_monitor mirrorbus-robot-monitor robot.fbs monitor.cc)
