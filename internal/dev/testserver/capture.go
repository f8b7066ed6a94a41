package testserver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// State asks the server for all that it holds. Keys and fields whose time has
// passed are absent. It uses a connection of its own and sends only reads.
func (p *Process) State() (*State, error) {
	client, err := Dial("unix", p.Socket)
	if err != nil {
		return nil, err
	}
	state, err := (&capture{client, p.Kind}).state()
	return state, errors.Join(err, client.Close())
}

type capture struct {
	*Client
	kind Kind
}

func (c *capture) state() (*State, error) {
	databases, err := c.Info("keyspace")
	if err != nil {
		return nil, err
	}
	state := &State{}
	for name := range databases {
		db, err := strconv.Atoi(strings.TrimPrefix(name, "db"))
		if err != nil {
			return nil, err
		}
		keys, err := c.database(db)
		if err != nil {
			return nil, fmt.Errorf("database %d: %w", db, err)
		}
		state.Keys = append(state.Keys, keys...)
	}
	slices.SortFunc(state.Keys, func(a, b Key) int { return cmp.Or(a.DB-b.DB, cmp.Compare(a.Name, b.Name)) })

	if c.kind.HasFunctions() {
		libraries, err := c.Do("FUNCTION", "LIST", "WITHCODE")
		if err != nil {
			return nil, err
		}
		for _, library := range libraries.Array {
			state.Functions = append(state.Functions, Text(library.Field("library_code").Text))
		}
		slices.Sort(state.Functions)
	}
	return state, nil
}

func (c *capture) database(db int) ([]Key, error) {
	listing, err := c.DoAll([][]string{{"SELECT", strconv.Itoa(db)}, {"KEYS", "*"}})
	if err != nil {
		return nil, err
	}
	names := listing[1].Strings()
	var questions [][]string
	for _, name := range names {
		questions = append(questions, []string{"TYPE", name}, []string{"OBJECT", "ENCODING", name})
	}
	kinds, err := c.DoAll(questions)
	if err != nil {
		return nil, err
	}
	var keys []Key
	for i, name := range names {
		key := Key{DB: db, Name: Text(name), Type: kinds[2*i].Text, Encoding: kinds[2*i+1].Text}
		if key.ExpiresAt, err = c.expiry(name); err != nil {
			return nil, err
		}
		if err := c.value(&key); err != nil {
			return nil, fmt.Errorf("key %q: %w", name, err)
		}
		// A key can expire after KEYS, and a hash can outlast its fields until the server sweeps them.
		if key.Type != "none" && (key.Type != "hash" || len(key.Hash) > 0) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// expiry returns the time at which a key expires, or 0.
func (c *capture) expiry(name string) (int64, error) {
	if c.kind != Redis62 {
		reply, err := c.Do("PEXPIRETIME", name)
		return max(reply.Int, 0), err
	}
	// There is only PTTL. It gives the exact time when the server's clock
	// shows the same millisecond before it and after it.
	for {
		replies, err := c.DoAll([][]string{{"TIME"}, {"PTTL", name}, {"TIME"}})
		if err != nil || replies[1].Int < 0 {
			return 0, err
		}
		before, errBefore := milliseconds(replies[0])
		after, errAfter := milliseconds(replies[2])
		if err := errors.Join(errBefore, errAfter); err != nil || before == after {
			return before + replies[1].Int, err
		}
	}
}

func milliseconds(clock Reply) (int64, error) {
	seconds, errSeconds := strconv.ParseInt(clock.Array[0].Text, 10, 64)
	micros, errMicros := strconv.ParseInt(clock.Array[1].Text, 10, 64)
	return seconds*1000 + micros/1000, errors.Join(errSeconds, errMicros)
}

func (c *capture) value(key *Key) (err error) {
	name := string(key.Name)
	var reply Reply
	switch key.Type {
	case "none":
	case "string":
		reply, err = c.Do("GET", name)
		key.String = Text(reply.Text)
	case "list":
		reply, err = c.Do("LRANGE", name, "0", "-1")
		key.List = texts(reply)
	case "set":
		reply, err = c.Do("SMEMBERS", name)
		key.Set = texts(reply)
		slices.Sort(key.Set)
	case "hash":
		key.Hash, err = c.hash(name)
	case "zset":
		key.ZSet, err = c.sortedSet(name)
	case "stream":
		reply, err = c.Do("XINFO", "STREAM", name, "FULL", "COUNT", "0")
		key.Stream = parseStream(reply)
	case "array":
		key.Array, err = c.array(name)
	case "vectorset":
		key.Vectors, err = c.vectorSet(name)
	default:
		err = fmt.Errorf("no way to read a value of type %s", key.Type)
	}
	return err
}

func texts(reply Reply) []Text {
	var list []Text
	for _, item := range reply.Array {
		list = append(list, Text(item.Text))
	}
	return list
}

func (c *capture) hash(name string) ([]Field, error) {
	reply, err := c.Do("HGETALL", name)
	if err != nil {
		return nil, err
	}
	var fields []Field
	question := []string{"HPEXPIRETIME", name, "FIELDS", strconv.Itoa(len(reply.Array) / 2)}
	for pair := range slices.Chunk(reply.Array, 2) {
		fields = append(fields, Field{Name: Text(pair[0].Text), Value: Text(pair[1].Text)})
		question = append(question, pair[0].Text)
	}
	if c.kind.HasFieldTTLs() && len(fields) > 0 {
		times, err := c.Do(question...)
		if err != nil {
			return nil, err
		}
		for i, at := range times.Array {
			fields[i].ExpiresAt = max(at.Int, 0)
		}
	}
	slices.SortFunc(fields, func(a, b Field) int { return cmp.Compare(a.Name, b.Name) })
	return fields, nil
}

func (c *capture) sortedSet(name string) ([]Member, error) {
	reply, err := c.Do("ZRANGE", name, "0", "-1", "WITHSCORES")
	if err != nil {
		return nil, err
	}
	var members []Member
	for pair := range slices.Chunk(reply.Array, 2) {
		member := Member{Name: Text(pair[0].Text)}
		if err := member.Score.UnmarshalText([]byte(pair[1].Text)); err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	return members, nil
}

func (c *capture) array(name string) (*Array, error) {
	replies, err := c.DoAll([][]string{{"ARSCAN", name, "0", "18446744073709551614"}, {"ARNEXT", name}})
	if err != nil {
		return nil, err
	}
	array := &Array{Next: replies[1].Text}
	for _, pair := range replies[0].Array {
		index, err := strconv.ParseUint(pair.Array[0].Text, 10, 64)
		if err != nil {
			return nil, err
		}
		array.Items = append(array.Items, ArrayItem{Index: index, Value: Text(pair.Array[1].Text)})
	}
	return array, nil
}

func (c *capture) vectorSet(name string) (*VectorSet, error) {
	replies, err := c.DoAll([][]string{{"VINFO", name}, {"VRANGE", name, "-", "+"}})
	if err != nil {
		return nil, err
	}
	set := &VectorSet{Quantization: replies[0].Field("quant-type").Text}
	for _, element := range replies[1].Strings() {
		parts, err := c.DoAll([][]string{{"VEMB", name, element}, {"VGETATTR", name, element}})
		if err != nil {
			return nil, err
		}
		set.Vectors = append(set.Vectors, Vector{Name: Text(element), Values: parts[0].Strings(), Attributes: Text(parts[1].Text)})
	}
	return set, nil
}

// parseStream reads the answer to XINFO STREAM FULL.
func parseStream(info Reply) *Stream {
	stream := &Stream{
		LastID: info.Field("last-generated-id").Text,
		Idempotency: Idempotency{
			Seconds:   info.Field("idmp-duration").Int,
			MaxSize:   info.Field("idmp-maxsize").Int,
			Producers: info.Field("pids-tracked").Int,
			Records:   info.Field("iids-tracked").Int,
		},
		Counters: StreamCounters{
			EntriesAdded:   info.Field("entries-added").Int,
			MaxDeletedID:   info.Field("max-deleted-entry-id").Text,
			IdempotentAdds: info.Field("iids-added").Int,
			Duplicates:     info.Field("iids-duplicates").Int,
		},
	}
	if stream.Idempotency == (Idempotency{Seconds: 100, MaxSize: 100}) {
		stream.Idempotency = Idempotency{}
	}
	for _, entry := range info.Field("entries").Array {
		stream.Entries = append(stream.Entries, StreamEntry{ID: entry.Array[0].Text, Fields: texts(entry.Array[1])})
	}
	for _, group := range info.Field("groups").Array {
		stream.Groups = append(stream.Groups, parseGroup(group))
	}
	return stream
}

func parseGroup(info Reply) Group {
	group := Group{Name: Text(info.Field("name").Text), LastID: info.Field("last-delivered-id").Text, EntriesRead: -1}
	if read := info.Field("entries-read"); !read.Nil {
		group.EntriesRead = read.Int
	}
	for _, consumer := range info.Field("consumers").Array {
		group.Consumers = append(group.Consumers, Consumer{
			Name:     Text(consumer.Field("name").Text),
			SeenAt:   consumer.Field("seen-time").Int,
			ActiveAt: consumer.Field("active-time").Int,
		})
	}
	for _, pending := range info.Field("pending").Array {
		parts := pending.Array
		group.Pending = append(group.Pending, Pending{ID: parts[0].Text, Consumer: Text(parts[1].Text), DeliveredAt: parts[2].Int, Deliveries: parts[3].Int})
	}
	return group
}
