# Stands in for the pod's first process. Its arguments are a file of messages for the engine, and the
# engine's command. Kubelet has always just renewed its Lease, and the API server answers unless
# /srv/cut exists. It prints the report that ends the work, or that matches $UNTIL. It exits 137 if
# the engine ends first.
use strict;
use POSIX qw(strftime uname);
use Socket;

my ($messages, @engine) = @ARGV;
socketpair(my $ours, my $theirs, AF_UNIX, SOCK_STREAM, PF_UNSPEC) or die "socketpair: $!";
my $child = fork // die "fork: $!";
if (!$child) {
    open STDIN, '<&', $theirs or die "dup: $!";
    exec @engine or die "exec: $!";
}
close $theirs;
$SIG{PIPE} = 'IGNORE';
$ours->autoflush(1);

sub clock {
    my ($clock, $time) = (shift, pack 'q2');
    syscall((uname)[4] eq 'x86_64' ? 228 : 113, $clock, $time) == 0 or die "clock_gettime: $!";
    unpack 'q2', $time;
}

sub contact {
    my ($seconds, $nanoseconds) = clock(0);
    my $renewed = strftime('%FT%T', gmtime $seconds) . sprintf '.%09dZ', $nanoseconds;
    my $lease = qq({"Ok":{"renewed":"$renewed","period":{"secs":1,"nanos":0}}});
    $lease = '{"Err":"no route"}' if -e '/srv/cut';
    sprintf qq({"Contact":{"opened_at":{"secs":%d,"nanos":%d},"lease":%s,"port":{"Ok":null}}}\n), clock(1), $lease;
}

open my $file, '<', $messages or die "$messages: $!";
my @messages = <$file>;
print {$ours} @messages;
my ($id) = $messages[-1] =~ /"id":("[^"]*")/;
my $status = 137;
while (my $line = <$ours>) {
    print {$ours} contact() if $line =~ /^\{"Question":\{?"Contact/;
    printf {$ours} qq({"Grant":{"ids":[$id],"read_at":{"secs":%d,"nanos":%d}}}\n), clock(1) if $line =~ /^\{"Question":"Grant"/;
    next unless $line =~ /^\{"Report":\{"generation":1,/;
    my $has_ended = $line =~ /"reason":"(Converged|RolledBack|DiskFull|Removed)"/ && $line !~ /"Applying"|"HealthChecking"/;
    next unless $ENV{UNTIL} ? $line =~ /$ENV{UNTIL}/ : $has_ended;
    print $line;
    $status = 0;
    last;
}
close $ours;
waitpid $child, 0;
exit $status;
