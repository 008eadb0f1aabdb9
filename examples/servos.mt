# The shape of a @Servo table. Use your own robot's: channels, signs and offsets differ between builds.
@Servo
name   max  min  offset  channel;
  s1    90    0       0        0;
  s2   180    0       0        1;
  s3   -90    0       0        2;
  s4  -180    0       0        3;
  s5    90    0       0        4;
  s6   180    0       0        5;
  s7   -90    0       0        6;
  s8  -180    0       0        7;
@
